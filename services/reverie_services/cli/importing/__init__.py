"""`reverie import`: finding the files, sending their events, and keeping notes in step."""
