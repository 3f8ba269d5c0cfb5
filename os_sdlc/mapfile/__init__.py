"""From a YAML file to a checked map, and from a map to a drawing."""
