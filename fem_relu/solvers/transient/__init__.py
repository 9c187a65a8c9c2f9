"""Problems in time: schemes, step control, and the bases in which steps are cheap."""
