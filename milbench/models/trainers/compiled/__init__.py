"""Training loops compiled by numba. The torch modules define the networks, and the tests hold these loops to them."""
