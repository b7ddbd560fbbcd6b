/* Prints every group's and variable's id, and checks that a fresh handle gives the same one for its name. */

#include "check.h"

static void look_up(const char *file, const char *path, int group_id, const char *name, int varid) {
    int root, group, found;
    char again[NC_MAX_NAME + 1];
    OK(nc_open(file, NC_NOWRITE, &root));
    group = root;
    if (group_id)
        OK(nc_inq_grp_full_ncid(root, path, &group));
    IS(group - root, group_id);
    if (name) {
        OK(nc_inq_varid(group, name, &found));
        IS(found, varid);
        /* A count makes the library look at the whole group. The id must keep its meaning. */
        OK(nc_inq_nvars(group, &found));
        OK(nc_inq_varname(group, varid, again));
        IS(strcmp(again, name), 0);
    }
    OK(nc_close(root));
}

static void walk(const char *file, int ncid) {
    static int budget = 60;
    int count;
    size_t len;
    OK(nc_inq_grpname_len(ncid, &len));
    char path[len + 1], name[NC_MAX_NAME + 1];
    OK(nc_inq_grpname_full(ncid, NULL, path));
    printf("%s %d\n", path, ncid & 0xffff);
    if (budget-- > 0)
        look_up(file, path, ncid & 0xffff, NULL, 0);
    OK(nc_inq_nvars(ncid, &count));
    for (int varid = 0; varid < count; varid++) {
        OK(nc_inq_varname(ncid, varid, name));
        printf("  %s %d\n", name, varid);
        if (varid == count - 1 || (count <= 20 && budget-- > 0))
            look_up(file, path, ncid & 0xffff, name, varid);
    }
    OK(nc_inq_grps(ncid, &count, NULL));
    int *children = malloc(count * sizeof *children);
    OK(nc_inq_grps(ncid, NULL, children));
    for (int at = 0; at < count; at++)
        walk(file, children[at]);
    free(children);
}

int main(int argc, char **argv) {
    int ncid;
    IS(argc, 2);
    OK(nc_open(argv[1], NC_NOWRITE, &ncid));
    walk(argv[1], ncid);
    OK(nc_close(ncid));
    return 0;
}
