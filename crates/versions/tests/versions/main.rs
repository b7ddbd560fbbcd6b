mod costs;
mod crashes;
mod model;
mod workload;
