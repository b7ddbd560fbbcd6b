// A program of HDF5's C++ and high-level interfaces. It writes survey.h5, reads it, and prints what it finds.

#include <H5Cpp.h>
#include <H5PacketTable.h>
#include <hdf5_hl.h>

#include <iostream>
#include <numeric>
#include <vector>

struct Station {
    int number;
    const char *name;
    double height;
};

struct Row {
    int key;
    float value;
};

static const size_t ROW_OFFSETS[] = {offsetof(Row, key), offsetof(Row, value)}, ROW_SIZES[] = {4, 4};

static void must(long long status) {
    if (status < 0) std::exit(1);
}

static H5::CompType station_type() {
    H5::CompType type(sizeof(Station));
    type.insertMember("number", offsetof(Station, number), H5::PredType::NATIVE_INT);
    type.insertMember("name", offsetof(Station, name), H5::StrType(0, H5T_VARIABLE));
    type.insertMember("height", offsetof(Station, height), H5::PredType::NATIVE_DOUBLE);
    return type;
}

static void write() {
    H5::H5File file("survey.h5", H5F_ACC_TRUNC);
    H5::Group group = file.createGroup("field");
    hsize_t shape[] = {4, 6}, most[] = {H5S_UNLIMITED, 6}, chunk[] = {2, 3}, grown[] = {6, 6}, two = 2;
    H5::DSetCreatPropList creation;
    int fill = -1;
    creation.setChunk(2, chunk);
    creation.setShuffle();
    creation.setDeflate(4);
    creation.setFillValue(H5::PredType::NATIVE_INT, &fill);
    H5::DataSet grid = group.createDataSet("grid", H5::PredType::STD_I16BE, H5::DataSpace(2, shape, most), creation);
    std::vector<int> values(24);
    std::iota(values.begin(), values.end(), 0);
    grid.write(values.data(), H5::PredType::NATIVE_INT);
    grid.extend(grown);
    H5::StrType text(0, H5T_VARIABLE);
    grid.createAttribute("units", text, H5::DataSpace()).write(text, std::string("metres"));

    H5::CompType type = station_type();
    type.commit(file, "station");
    Station stations[] = {{1, "north", 2.5}, {2, "south", -4}};
    file.createDataSet("stations", type, H5::DataSpace(1, &two)).write(stations, type);
    hobj_ref_t reference;
    file.reference(&reference, "field/grid");
    file.createDataSet("pointer", H5::PredType::STD_REF_OBJ, H5::DataSpace()).write(&reference, H5::PredType::STD_REF_OBJ);

    must(H5LTmake_dataset_int(group.getId(), "x", 1, shape + 1, values.data()));
    H5::DataSet scale = group.openDataSet("x");
    must(H5DSset_scale(scale.getId(), "x"));
    must(H5DSattach_scale(grid.getId(), scale.getId(), 1));
    const char *fields[] = {"key", "value"};
    hid_t types[] = {H5T_NATIVE_INT, H5T_NATIVE_FLOAT};
    Row rows[] = {{1, 0.5}, {2, 1.5}};
    must(H5TBmake_table("rows", file.getId(), "table", 2, 2, sizeof(Row), fields, ROW_OFFSETS, types, 8, nullptr, 1, rows));
    must(H5TBappend_records(file.getId(), "table", 2, sizeof(Row), ROW_OFFSETS, ROW_SIZES, rows));
    must(H5TBwrite_fields_name(file.getId(), "table", "key", 1, 2, sizeof(int), ROW_OFFSETS, ROW_SIZES, &values[7]));
    FL_PacketTable packets(file.getId(), "packets", H5T_NATIVE_INT, 4);
    must(packets.AppendPackets(5, values.data()));
}

static void read() {
    H5::H5File file("survey.h5", H5F_ACC_RDONLY);
    for (hsize_t n = 0; n < file.getNumObjs(); n++) std::cout << file.getObjnameByIdx(n) << '\n';
    hobj_ref_t reference;
    file.openDataSet("pointer").read(&reference, H5::PredType::STD_REF_OBJ);
    H5::DataSet grid(file, &reference);
    hsize_t start[] = {3, 1}, count[] = {2, 2};
    H5::DataSpace part = grid.getSpace();
    part.selectHyperslab(H5S_SELECT_SET, count, start);
    double corner[4];
    grid.read(corner, H5::PredType::NATIVE_DOUBLE, H5::DataSpace(2, count), part);
    for (double value : corner) std::cout << value << '\n';
    std::string units;
    grid.openAttribute("units").read(H5::StrType(0, H5T_VARIABLE), units);
    std::cout << grid.getObjName() << ' ' << units << ' ' << H5DSget_num_scales(grid.getId(), 1) << '\n';

    Station stations[2];
    H5::DataSet data = file.openDataSet("stations");
    data.read(stations, station_type());
    std::cout << stations[1].name << ' ' << stations[1].height << ' ' << data.getDataType().committed() << '\n';
    H5::DataSet::vlenReclaim(stations, station_type(), data.getSpace());
    Row rows[4];
    must(H5TBread_table(file.getId(), "table", sizeof(Row), ROW_OFFSETS, ROW_SIZES, rows));
    for (Row row : rows) std::cout << row.key << ' ' << row.value << '\n';

    char text[400];
    size_t room = sizeof text;
    H5::DataType parsed(H5LTtext_to_dtype("H5T_ARRAY { [2] H5T_ENUM { H5T_STD_U8LE; \"no\" 0; \"yes\" 1; } }", H5LT_DDL));
    must(H5LTdtype_to_text(parsed.getId(), text, H5LT_DDL, &room));
    std::cout << text << '\n';
    H5::Exception::dontPrint();
    try {
        file.openGroup("missing");
    } catch (const H5::FileIException &error) {
        std::cout << error.getDetailMsg() << '\n';
    }
}

int main() {
    write();
    read();
}
