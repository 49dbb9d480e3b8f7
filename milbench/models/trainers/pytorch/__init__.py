"""Training by torch: one optimiser, and its step for a single module or for a stack of folds.

A recipe says which bags each step sees. `network_recipe` is that of the papers' networks, which the compiled trainers
follow too. `module_recipe` is that of any torch module.
"""
