//! Internal to Esker: the netCDF copy planner.
