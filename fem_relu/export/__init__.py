"""Files for people and other programs: ParaView, pictures, networks and saved solutions."""
