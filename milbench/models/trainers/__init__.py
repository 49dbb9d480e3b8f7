"""How networks are trained: by torch, or by the compiled loops."""
