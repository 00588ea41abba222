"""Teachers, data and networks. The public names are exported by `bayes_fl`."""
