"""Makes a split model ready for its chip: the steps' names, the picture's way in, the folder."""
