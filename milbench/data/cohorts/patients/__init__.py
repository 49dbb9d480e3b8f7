"""Whose bags are whose: patients, groups and sites, and what two cohorts share."""
