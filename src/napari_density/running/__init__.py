"""What the runs on images and on points share: their plan, their task, and Dask."""
