"""The xarray interface, with one public function per module."""
