/* Files in memory, the calls of version 2, and those of netcdf_aux.h. */

#include <unistd.h>

#include "check.h"

static void fill(int ncid) {
    OK(nc_def_dim(ncid, "t", NC_UNLIMITED, NULL));
    OK(nc_def_var(ncid, "v", NC_INT, 1, INTS(0), NULL));
    OK(nc_enddef(ncid));
    OK(nc_put_vara_int(ncid, 0, SIZES(0), SIZES(2), INTS(4, 5)));
}

static void show(int ncid) {
    int values[3] = {0}, natts;
    OK(nc_get_var_int(ncid, 0, values));
    OK(nc_inq_natts(ncid, &natts));
    printf("%d %d %d, %d attributes\n", values[0], values[1], values[2], natts);
}

static void grow(int ncid) {
    static char history[5000];
    OK(nc_redef(ncid));
    OK(nc_put_att_text(ncid, NC_GLOBAL, "history", sizeof history, history));
    OK(nc_enddef(ncid));
    OK(nc_put_var1_int(ncid, 0, SIZES(2), INTS(6)));
}

static void in_memory(int mode) {
    int ncid;
    NC_memio image;
    OK(nc_create_mem("memory.nc", mode, 0, &ncid));
    fill(ncid);
    OK(nc_close_memio(ncid, &image));
    SHOW(nc_open_mem("memory.nc", NC_WRITE, image.size, image.memory, &ncid));
    OK(nc_open_mem("memory.nc", NC_NOWRITE, image.size, image.memory, &ncid));
    show(ncid);
    OK(nc_close(ncid));

    /* netCDF-C cannot change a netCDF-4 image that it made in memory. */
    free(image.memory);
    OK(nc_create("image.nc", mode, &ncid));
    fill(ncid);
    OK(nc_close(ncid));
    OK(ncaux_readfile("image.nc", &image.size, &image.memory));
    NC_memio locked = {image.size + 100000, calloc(1, image.size + 100000), NC_MEMIO_LOCKED}, returned;
    memcpy(locked.memory, image.memory, image.size);
    OK(nc_open_memio("memory.nc", NC_WRITE, &locked, &ncid));
    OK(nc_put_var1_int(ncid, 0, SIZES(0), INTS(9)));
    OK(nc_close_memio(ncid, &returned));
    IS(returned.memory == locked.memory, 1);
    OK(nc_open_mem("memory.nc", NC_NOWRITE, returned.size, returned.memory, &ncid));
    show(ncid);
    OK(nc_close(ncid));
    free(returned.memory);

    image.flags = 0;
    OK(nc_open_memio("memory.nc", NC_WRITE, &image, &ncid));
    grow(ncid);
    OK(nc_close_memio(ncid, &image));
    SHOW(access("memory.nc", F_OK));
    OK(ncaux_writefile("image.nc", image.size, image.memory));
    free(image.memory);
    OK(nc_open("image.nc", NC_NOWRITE, &ncid));
    show(ncid);
    OK(nc_close(ncid));
}

static void diskless(int mode) {
    int ncid;
    remove("diskless.nc");
    for (int persist = 0; persist <= NC_PERSIST; persist += NC_PERSIST) {
        OK(nc_create("diskless.nc", mode | NC_DISKLESS | persist, &ncid));
        fill(ncid);
        OK(nc_close(ncid));
        SHOW(access("diskless.nc", F_OK));
    }
    for (int persist = 0; persist <= NC_PERSIST; persist += NC_PERSIST) {
        OK(nc_open("diskless.nc", NC_WRITE | NC_DISKLESS | persist, &ncid));
        grow(ncid);
        OK(nc_close(ncid));
        OK(nc_open("diskless.nc", NC_NOWRITE, &ncid));
        show(ncid);
        OK(nc_close(ncid));
    }
}

/* Unlike a diskless file, a mapped one keeps its changes without NC_PERSIST. */
static void mapped(void) {
    int ncid;
    OK(nc_create("mapped.nc", NC_CLOBBER, &ncid));
    fill(ncid);
    OK(nc_close(ncid));
    OK(nc_open("mapped.nc", NC_WRITE | NC_MMAP, &ncid));
    grow(ncid);
    OK(nc_close(ncid));
}

/* In data mode, a name that was shortened can grow back, and no further. */
static void renaming(void) {
    int ncid;
    OK(nc_create("renaming.nc", NC_CLOBBER, &ncid));
    OK(nc_def_dim(ncid, "dim", 1, NULL));
    OK(nc_def_var(ncid, "var", NC_INT, 0, NULL, NULL));
    OK(nc_put_att_text(ncid, 0, "att", 1, "x"));
    OK(nc_enddef(ncid));
    OK(nc_rename_dim(ncid, 0, "d") || nc_rename_var(ncid, 0, "v") || nc_rename_att(ncid, 0, "att", "a"));
    SHOW(nc_rename_dim(ncid, 0, "dims"));
    OK(nc_rename_dim(ncid, 0, "DIM") || nc_rename_var(ncid, 0, "VAR") || nc_rename_att(ncid, 0, "a", "ATT"));
    OK(nc_redef(ncid) || nc_put_att_text(ncid, 0, "n", 1, "x") || nc_enddef(ncid) || nc_rename_dim(ncid, 0, "n"));
    SHOW(nc_rename_att(ncid, 0, "n", "nnn"));
    OK(nc_close(ncid));
}

#define LONGS(...) ((long[]){__VA_ARGS__})

static void version2(void) {
    short out[6] = {0};
    long len, sizes[2];
    int n[3];
    ncopts = 0;
    int ncid = nccreate("version2.nc", NC_CLOBBER);
    SHOW(ncdimdef(ncid, "t", NC_UNLIMITED));
    SHOW(ncdimdef(ncid, "x", 3));
    SHOW(ncdimdef(ncid, "bad", -3));
    SHOW(ncerr);
    SHOW(ncvardef(ncid, "v", NC_SHORT, 2, INTS(0, 1)));
    SHOW(ncattput(ncid, 0, "a", NC_LONG, 2, INTS(1, 2)));
    SHOW(ncattcopy(ncid, 0, "a", ncid, NC_GLOBAL));
    SHOW(ncattrename(ncid, 0, "a", "b"));
    SHOW(ncattdel(ncid, 0, "b"));
    SHOW(ncsetfill(ncid, NC_FILL));
    SHOW(ncendef(ncid));
    SHOW(ncvarput(ncid, 0, LONGS(0, 0), LONGS(1, 3), (short[]){1, 2, 3}));
    SHOW(ncrecput(ncid, 1, (void *[]){(short[]){4, 5, 6}}));
    SHOW(ncvarput1(ncid, 0, LONGS(0, 1), (short[]){9}));
    SHOW(ncvargetg(ncid, 0, LONGS(0, 0), LONGS(2, 3), NULL, LONGS(2, 4), out));
    printf("%d %d %d %d\n", out[0], out[1], out[2], out[5]);
    SHOW(ncvargets(ncid, 0, LONGS(1, 0), LONGS(1, 2), LONGS(1, 2), out));
    SHOW(ncrecinq(ncid, n, n + 1, sizes));
    SHOW(ncdiminq(ncid, 0, NULL, &len));
    SHOW(ncattinq(ncid, NC_GLOBAL, "a", NULL, n + 2));
    printf("%d %d, %d %d %d %ld %ld\n", out[0], out[1], n[0], n[1], n[2], sizes[0], len);
    SHOW(ncclose(ncid));
    SHOW(ncopen("absent.nc", NC_NOWRITE));
    SHOW(ncerr);
    ncopts = NC_VERBOSE;
    SHOW(ncvarid(ncid, "v"));
    nc_advise("caller", NC_EINVAL, "%s %d %.1f", "with", 3, 2.5);
}

static void auxiliary(void) {
    size_t count;
    NC_H5_Filterspec **filters;
    char **pairs;
    OK(ncaux_h5filterspec_parselist("307,9|2|32768,-17b,23ub,-25S,27US,-7,93U,789f,1.5d,-9L,18UL", NULL, &count, &filters));
    for (size_t at = 0; at < count; ncaux_h5filterspec_free(filters[at++])) {
        printf("filter %u", filters[at]->filterid);
        for (size_t n = 0; n < filters[at]->nparams; n++)
            printf(" %u", filters[at]->params[n]);
    }
    free(filters);
    SHOW(ncaux_h5filterspec_parselist("1,x", NULL, &count, &filters));
    OK(ncaux_parse_provenance("version=2,netcdf=4.9|flag", &pairs));
    for (char **word = pairs; *word; free(*word++))
        puts(*word);
    free(pairs);

    NCPluginList list = {0, NULL};
    char *joined;
    OK(ncaux_plugin_path_parse("/a:/b", 0, &list));
    OK(ncaux_plugin_path_prepend(&list, "/first"));
    OK(ncaux_plugin_path_tostring(&list, ';', &joined));
    puts(joined);
    free(joined);
    OK(ncaux_plugin_path_clear(&list));
}

int main(void) {
    for (int kind = NC_FORMAT_CLASSIC; kind <= NC_FORMAT_NETCDF4; kind += 2) {
        in_memory(MODES[kind]);
        diskless(MODES[kind]);
    }
    mapped();
    renaming();
    version2();
    auxiliary();
    return 0;
}
