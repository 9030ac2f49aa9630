"""The folder in which one Tidelog keeps everything."""
