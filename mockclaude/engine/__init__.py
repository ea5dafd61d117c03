"""One double, assembled from the pipeline, its sources and the tables of routes and platforms."""
