"""Reading and writing of Zarr stores, audio files and tables."""
