name: napari-density
display_name: Density Clustering
visibility: public
categories: [Segmentation, Measurement, Image Processing]
contributions:
  commands:
    - id: napari-density.segment
      title: Segment an image by density
      python_name: napari_density.widgets.segment_image:SegmentImage
    - id: napari-density.measure
      title: Measure the objects of a Labels layer
      python_name: napari_density.widgets.segment_image:MeasureLabels
    - id: napari-density.cluster
      title: Cluster points by density
      python_name: napari_density.widgets.cluster_points:ClusterPoints
    - id: napari-density.cluster_objects
      title: Cluster objects by their measurements
      python_name: napari_density.widgets.cluster_features:ClusterFeatures
    - id: napari-density.resolution
      title: Report what the resolution does to the parameters
      python_name: napari_density.widgets.report_pages:Resolution
    - id: napari-density.compare
      title: Compare clustering methods on one layer
      python_name: napari_density.widgets.report_pages:CompareMethods
    - id: napari-density.read
      title: Open a CZI, ND2 or LIF file, or a slide
      python_name: napari_density.layers.reader:get_reader
    - id: napari-density.sample.nuclei_2d
      title: Touching nuclei (2-D)
      python_name: napari_density.layers.samples:nuclei_2d
    - id: napari-density.sample.nuclei_3d
      title: Touching nuclei (3-D)
      python_name: napari_density.layers.samples:nuclei_3d
    - id: napari-density.sample.markers
      title: Nuclei with foci and markers (4 channels)
      python_name: napari_density.layers.samples:markers
    - id: napari-density.sample.bacteria
      title: Bacteria in phase contrast
      python_name: napari_density.layers.samples:bacteria
    - id: napari-density.sample.colour
      title: Stained tissue (RGB)
      python_name: napari_density.layers.samples:colour
    - id: napari-density.sample.localisations
      title: Blinking localisations
      python_name: napari_density.layers.samples:localisations
    - id: napari-density.sample.tracks
      title: Tracks that dwell
      python_name: napari_density.layers.samples:tracks
    - id: napari-density.sample.rings
      title: Rings on which k-means fails
      python_name: napari_density.layers.samples:rings
    - id: napari-density.sample.immunohistochemistry
      title: Immunohistochemistry (scikit-image)
      python_name: napari_density.layers.samples:immunohistochemistry
    - id: napari-density.sample.cell
      title: Cell in quantitative phase (scikit-image)
      python_name: napari_density.layers.samples:cell
    - id: napari-density.sample.coins
      title: Coins (scikit-image)
      python_name: napari_density.layers.samples:coins
    - id: napari-density.sample.hubble_deep_field
      title: Hubble deep field (scikit-image)
      python_name: napari_density.layers.samples:hubble_deep_field
    - id: napari-density.sample.coffee
      title: Coffee, for colour regions (scikit-image)
      python_name: napari_density.layers.samples:coffee
  readers:
    - command: napari-density.read
      filename_patterns:
        ["*.czi", "*.nd2", "*.lif", "*.svs", "*.ndpi", "*.scn", "*.qptiff", "*.ome.tif", "*.ome.tiff", "*.ome.btf"]
  widgets:
    - command: napari-density.segment
      display_name: Segment Image
    - command: napari-density.measure
      display_name: Measure Labels
    - command: napari-density.cluster
      display_name: Cluster Points
    - command: napari-density.cluster_objects
      display_name: Cluster Objects
    - command: napari-density.resolution
      display_name: Resolution Report
    - command: napari-density.compare
      display_name: Compare Methods
  menus:
    napari/layers/segment:
      - command: napari-density.segment
    napari/layers/measure:
      - command: napari-density.measure
    napari/layers/classify:
      - command: napari-density.cluster
      - command: napari-density.cluster_objects
  sample_data:
    - key: nuclei_2d
      display_name: Touching nuclei (2-D)
      command: napari-density.sample.nuclei_2d
    - key: nuclei_3d
      display_name: Touching nuclei (3-D)
      command: napari-density.sample.nuclei_3d
    - key: markers
      display_name: Nuclei with foci and markers (4 channels)
      command: napari-density.sample.markers
    - key: bacteria
      display_name: Bacteria in phase contrast
      command: napari-density.sample.bacteria
    - key: colour
      display_name: Stained tissue (RGB)
      command: napari-density.sample.colour
    - key: localisations
      display_name: Blinking localisations
      command: napari-density.sample.localisations
    - key: tracks
      display_name: Tracks that dwell
      command: napari-density.sample.tracks
    - key: rings
      display_name: Rings on which k-means fails
      command: napari-density.sample.rings
    - key: immunohistochemistry
      display_name: Immunohistochemistry (scikit-image)
      command: napari-density.sample.immunohistochemistry
    - key: cell
      display_name: Cell in quantitative phase (scikit-image)
      command: napari-density.sample.cell
    - key: coins
      display_name: Coins (scikit-image)
      command: napari-density.sample.coins
    - key: hubble_deep_field
      display_name: Hubble deep field (scikit-image)
      command: napari-density.sample.hubble_deep_field
    - key: coffee
      display_name: Coffee, for colour regions (scikit-image)
      command: napari-density.sample.coffee
