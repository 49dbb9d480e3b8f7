"""The methods, as scikit-learn estimators over bags."""
