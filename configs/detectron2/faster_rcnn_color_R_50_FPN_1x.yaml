# Merge this after the model zoo's COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml.
VERSION: 2
MODEL:
  BACKBONE:
    NAME: build_color_backbone
  # One value for all channels. The weights' own mean is subtracted after each hue shift.
  PIXEL_MEAN: [114.0, 114.0, 114.0]
  COLOR:
    BACKBONE: build_resnet_fpn_backbone
    PIXEL_MEAN: [103.53, 116.28, 123.675]
    POOL_AFTER: bottom_up.res2
