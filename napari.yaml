name: napari-density
display_name: Density Clustering
