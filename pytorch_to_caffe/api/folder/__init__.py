"""Makes a split model ready for its chip: the steps' names, the image's way in, the folder."""
