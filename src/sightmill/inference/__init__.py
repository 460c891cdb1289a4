"""From bytes to an answer. These files are copied into exports, so they import nothing from Sightmill."""
