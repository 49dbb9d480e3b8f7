"""The datasets that milbench knows by name: their entries, downloads and descriptions."""
