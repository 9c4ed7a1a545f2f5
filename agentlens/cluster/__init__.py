"""`--cluster`: trials run on the workers of a Dask cluster, while the planner and the store stay at home."""
