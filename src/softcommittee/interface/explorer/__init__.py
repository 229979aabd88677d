"""The explorer: a page in the browser whose sliders redraw the theory. It needs the extra `explore`."""
