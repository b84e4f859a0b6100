"""Motion clips: reading them, fitting them to the body, and playing them on the device."""
