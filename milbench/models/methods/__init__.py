"""One module per family of methods. Each is imported to fill the registry, so heavy imports wait for `fit`."""
