//! HDF5's major and minor error codes, with the texts that programs print for them.

use crate::c::{Kind, hid_t};

macro_rules! codes {
    ($($name:ident $text:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($name),* }

        impl Code {
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $text)),*];
        }

        const _: () = {$(
            #[unsafe(export_name = concat!("H5E_", stringify!($name), "_g"))]
            static $name: hid_t = Code::$name.id();
        )*};
    };
}

impl Code {
    pub const fn id(self) -> hid_t {
        Kind::ERROR_MESSAGE.predefined(self as usize)
    }

    pub fn is_major(self) -> bool {
        self as usize <= Self::VOL as usize
    }
}

codes! {
    ARGS "Invalid arguments to routine" ATTR "Attribute" BTREE "B-Tree node" CACHE "Object cache"
    CONTEXT "API Context" DATASET "Dataset" DATASPACE "Dataspace" DATATYPE "Datatype"
    EARRAY "Extensible Array" EFL "External file list" ERROR "Error API" EVENTSET "Event Set"
    FARRAY "Fixed Array" FILE "File accessibility" FSPACE "Free Space Manager" FUNC "Function entry/exit"
    HEAP "Heap" ID "Object ID" INTERNAL "Internal error (too specific to document in detail)"
    IO "Low-level I/O" LIB "General library infrastructure" LINK "Links" MAP "Map" NONE_MAJOR "No error"
    OHDR "Object header" PAGEBUF "Page Buffering" PLINE "Data filters" PLIST "Property lists"
    PLUGIN "Plugin for dynamically loaded library" REFERENCE "References" RESOURCE "Resource unavailable"
    RS "Reference Counted Strings" RTREE "R-Tree spatial index" SLIST "Skip Lists"
    SOHM "Shared Object Header Messages" STORAGE "Data storage" SYM "Symbol table" THREADSAFE "Threadsafety"
    TST "Ternary Search Trees" VFL "Virtual File Layer" VOL "Virtual Object Layer"

    ALIGNMENT "Alignment error" ALREADYEXISTS "Object already exists" ALREADYINIT "Object already initialized"
    BADFILE "Bad file ID accessed" BADGROUP "Unable to find ID group information"
    BADID "Unable to find ID information (already closed?)" BADITER "Iteration failed"
    BADMESG "Unrecognized message" BADRANGE "Out of range" BADSELECT "Invalid selection"
    BADSIZE "Bad size for object" BADTYPE "Inappropriate type" BADVALUE "Bad value" CALLBACK "Callback failed"
    CANAPPLY "Error from filter 'can apply' callback" CANTALLOC "Can't allocate space"
    CANTAPPEND "Can't append object" CANTATTACH "Can't attach object" CANTCANCEL "Can't cancel operation"
    CANTCLEAN "Unable to mark metadata as clean" CANTCLIP "Can't clip hyperslab region"
    CANTCLOSEFILE "Unable to close file" CANTCLOSEOBJ "Can't close object" CANTCOMPARE "Can't compare objects"
    CANTCOMPUTE "Can't compute value" CANTCONVERT "Can't convert datatypes" CANTCOPY "Unable to copy object"
    CANTCORK "Unable to cork an object" CANTCOUNT "Can't count elements" CANTCREATE "Unable to create file"
    CANTDEC "Unable to decrement reference count" CANTDECODE "Unable to decode value"
    CANTDELETE "Can't delete message" CANTDELETEFILE "Unable to delete file"
    CANTDEPEND "Unable to create a flush dependency" CANTDIRTY "Unable to mark metadata as dirty"
    CANTENCODE "Unable to encode value" CANTEXPUNGE "Unable to expunge a metadata cache entry"
    CANTEXTEND "Can't extend heap's space" CANTFILTER "Filter operation failed"
    CANTFIND "Unable to check for record" CANTFLUSH "Unable to flush data from cache"
    CANTFREE "Unable to free object" CANTGATHER "Can't gather data" CANTGC "Unable to garbage collect"
    CANTGET "Can't get value" CANTGETSIZE "Unable to compute size"
    CANTINC "Unable to increment reference count" CANTINIT "Unable to initialize object"
    CANTINS "Unable to insert metadata into cache" CANTINSERT "Unable to insert object"
    CANTLIST "Unable to list node" CANTLOAD "Unable to load metadata into cache"
    CANTLOCK "Unable to lock object" CANTLOCKFILE "Unable to lock file"
    CANTMARKCLEAN "Unable to mark a pinned entry as clean"
    CANTMARKDIRTY "Unable to mark a pinned entry as dirty"
    CANTMARKSERIALIZED "Unable to mark an entry as serialized"
    CANTMARKUNSERIALIZED "Unable to mark an entry as unserialized" CANTMERGE "Can't merge objects"
    CANTMODIFY "Unable to modify record" CANTMOVE "Can't move object"
    CANTNEXT "Can't move to next iterator location" CANTNOTIFY "Unable to notify object about action"
    CANTOPENFILE "Unable to open file" CANTOPENOBJ "Can't open object" CANTOPERATE "Can't operate on object"
    CANTPACK "Can't pack messages" CANTPIN "Unable to pin cache entry"
    CANTPROTECT "Unable to protect metadata" CANTPUT "Can't put value" CANTRECV "Can't receive data"
    CANTREDISTRIBUTE "Unable to redistribute records" CANTREGISTER "Unable to register new ID"
    CANTRELEASE "Unable to release object" CANTREMOVE "Unable to remove object"
    CANTRENAME "Unable to rename object" CANTRESET "Can't reset object"
    CANTRESIZE "Unable to resize a metadata cache entry" CANTRESTORE "Can't restore condition"
    CANTREVIVE "Can't revive object" CANTSELECT "Can't select hyperslab"
    CANTSERIALIZE "Unable to serialize data from cache" CANTSET "Can't set value"
    CANTSHRINK "Can't shrink container" CANTSORT "Can't sort objects" CANTSPLIT "Unable to split node"
    CANTSWAP "Unable to swap records" CANTTAG "Unable to tag metadata in the cache"
    CANTUNCORK "Unable to uncork an object" CANTUNDEPEND "Unable to destroy a flush dependency"
    CANTUNLOCK "Unable to unlock object" CANTUNLOCKFILE "Unable to unlock file"
    CANTUNPIN "Unable to un-pin cache entry" CANTUNPROTECT "Unable to unprotect metadata"
    CANTUNSERIALIZE "Unable to mark metadata as unserialized" CANTUPDATE "Can't update object"
    CANTWAIT "Can't wait on operation" CLOSEERROR "Close failed" COMPLEN "Name component is too long"
    DUPCLASS "Duplicate class name in parent class" EXISTS "Object already exists"
    FCNTL "File control (fcntl) failed" FILEEXISTS "File already exists" FILEOPEN "File already open"
    INCONSISTENTSTATE "Internal states are inconsistent" LINKCOUNT "Bad object header link count"
    LOGGING "Failure in the cache logging framework" MOUNT "File mount error" MPI "Some MPI function failed"
    MPIERRSTR "MPI Error String" NLINKS "Too many soft links in path"
    NOENCODER "Filter present but encoding disabled" NOFILTER "Requested filter is not available"
    NOIDS "Out of IDs for group" NONE_MINOR "No error" NOSPACE "No space available for allocation"
    NOTCACHED "Metadata not currently cached" NOTFOUND "Object not found" NOTHDF5 "Not an HDF5 file"
    NOTREGISTERED "Link class not registered" NO_INDEPENDENT "Can't perform independent IO"
    OBJOPEN "Object is already open" OPENERROR "Can't open directory or file" OVERFLOW "Address overflowed"
    PATH "Problem with path to object" PROTECT "Protected metadata error" READERROR "Read failed"
    SEEKERROR "Seek failed" SETDISALLOWED "Disallowed operation"
    SETLOCAL "Error from filter 'set local' callback" SYSERRSTR "System error message"
    SYSTEM "Internal error detected" TRAVERSE "Link traversal failure" TRUNCATED "File has been truncated"
    UNINITIALIZED "Information is uinitialized" UNMOUNT "File unmount error"
    UNSUPPORTED "Feature is unsupported" VERSION "Wrong version number" WRITEERROR "Write failed"
}
