"""A private name of h5py's that other packages import."""

import threading

#: Esker takes no global lock, so this one orders only those who take it themselves.
phil = threading.RLock()
