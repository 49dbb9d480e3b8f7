"""The recipe of a torch module: shuffled epochs of one bag per step, with an early stop on validation bags."""
