"""The estimators of the studies, in a folder for each."""
