"""Task graphs, progress events and memory estimates."""
