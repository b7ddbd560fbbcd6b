/* Stands for one release of HDF5, such as 2.0.0, and loads Esker's library for the rest. h5py warns when it is told
   of any release but the one that it was built with, and the wheels in one process differ. */

int H5get_libversion(unsigned *major, unsigned *minor, unsigned *release) {
    const unsigned parts[] = {RELEASE};
    if (major) *major = parts[0];
    if (minor) *minor = parts[1];
    if (release) *release = parts[2];
    return 0;
}
