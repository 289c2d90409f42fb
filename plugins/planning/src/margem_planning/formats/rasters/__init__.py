"""Read the layers of a grid from images, arrays and GeoTIFF files."""
