//! A file's sizes, and the calls about caches that Esker has not: settings are read back, and counts are 0.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Location;
use super::calls::file;
use crate::c::*;
use crate::plists::CacheConfig;

fn size_of_file(id: hid_t) -> Result<u64> {
    Ok(file(id)?.engine.store()?.size()?)
}

calls! {
    fn H5Fget_filesize(id: hid_t, size: Out<hsize_t>) [FILE CANTGET "unable to get file size"] {
        *size.get()? = size_of_file(id)?;
        Ok(())
    }

    fn H5Fget_eoa(id: hid_t, end: Out<haddr_t>) {
        end.set_with(|| size_of_file(id))
    }

    fn H5Fget_freespace(id: hid_t) -> hssize_t {
        file(id).map(|_| 0)
    }

    fn H5Fget_free_sections(id: hid_t, kind: c_int, most: usize, sections: Address) -> isize {
        file(id).map(|_| 0)
    }

    /// `H5F_info2_t` has the superblock's version and size first. The rest is of free space and shared messages.
    fn H5Fget_info2(id: hid_t, info: Out<[u64; 10]>) {
        let (engine, info) = (Location::of(id)?.file.engine.clone(), info.get()?);
        let (version, (address, length)) = (engine.superblock_version(), engine.field_sizes());
        let size = if version < 2 { 48 + 4 * usize::from(version) + 5 * address + length } else { 16 + 4 * address };
        *info = [version.into(), size as u64, 0, 0, 0, 0, 0, 0, 0, 0];
        Ok(())
    }

    fn H5Fget_info1(id: hid_t, info: Out<[u64; 4]>) {
        *info.get()? = Location::of(id).map(|_| [0; 4])?;
        Ok(())
    }

    fn H5Fget_metadata_read_retry_info(id: hid_t, info: Out<[usize; 22]>) {
        *info.get()? = file(id).map(|_| [0; 22])?;
        Ok(())
    }

    fn H5Fget_mdc_config(id: hid_t, config: Out<CacheConfig>) {
        ensure!(*config.cast::<c_int>().get()? == 1, ARGS, BADVALUE, "Unknown config version.");
        config.set(*file(id)?.settings.lock().metadata_cache.as_deref().unwrap_or(&CacheConfig::DEFAULT));
        Ok(())
    }

    fn H5Fset_mdc_config(id: hid_t, config: In<CacheConfig>) {
        let config = config.slice(1)?[0];
        ensure!(config.version == 1, ARGS, BADVALUE, "Unknown config version.");
        file(id).map(|file| file.change_settings(|list| list.metadata_cache = Some(Arc::new(config))))
    }

    fn H5Fget_mdc_hit_rate(id: hid_t, rate: Out<f64>) {
        file(id).map(|_| rate.set(0.0))
    }

    fn H5Fget_mdc_size(id: hid_t, most: Out<usize>, clean: Out<usize>, now: Out<usize>, entries: Out<c_int>) {
        most.set(file(id)?.settings.lock().metadata_cache.as_deref().unwrap_or(&CacheConfig::DEFAULT).initial_size);
        [clean, now].into_iter().for_each(|size| size.set(0));
        entries.set(0);
        Ok(())
    }

    fn H5Freset_mdc_hit_rate_stats(id: hid_t) {
        file(id).map(drop)
    }

    fn H5Fget_mdc_image_info(id: hid_t, address: Out<haddr_t>, size: Out<hsize_t>) {
        address.set(haddr_t::MAX);
        file(id).map(|_| size.set(0))
    }

    fn H5Fget_mdc_logging_status(id: hid_t, is_enabled: Out<bool>, is_logging: Out<bool>) {
        file(id).map(|_| [is_enabled, is_logging].into_iter().for_each(|flag| flag.set(false)))
    }

    fn H5Fget_page_buffering_stats(
        id: hid_t, accesses: Out<c_uint>, hits: Out<c_uint>, misses: Out<c_uint>, evictions: Out<c_uint>, bypasses: Out<c_uint>,
    ) {
        file(id)?;
        [accesses, hits, misses, evictions, bypasses].into_iter().for_each(|counts| counts.fill([0; 2]));
        Ok(())
    }

    fn H5Freset_page_buffering_stats(id: hid_t) {
        file(id).map(drop)
    }

    fn H5Fclear_elink_file_cache(id: hid_t) {
        file(id).map(drop)
    }

    fn H5Fget_dset_no_attrs_hint(id: hid_t, minimizes: Out<bool>) {
        file(id).map(|file| minimizes.set(file.minimizes_headers.load(Ordering::Relaxed)))
    }

    fn H5Fset_dset_no_attrs_hint(id: hid_t, minimizes: bool) {
        file(id).map(|file| file.minimizes_headers.store(minimizes, Ordering::Relaxed))
    }

    /// Nothing reaches the file before a commit in any case.
    fn H5Odisable_mdc_flushes(id: hid_t) {
        let Location { file, object, .. } = Location::of(id)?;
        ensure!(file.corked.lock().insert(object.address()), OHDR, CANTCORK, "object already corked");
        Ok(())
    }

    fn H5Oenable_mdc_flushes(id: hid_t) {
        let Location { file, object, .. } = Location::of(id)?;
        ensure!(file.corked.lock().remove(&object.address()), OHDR, CANTUNCORK, "object is not corked");
        Ok(())
    }

    fn H5Oare_mdc_flushes_disabled(id: hid_t, are_disabled: Out<bool>) {
        let Location { file, object, .. } = Location::of(id)?;
        *are_disabled.get()? = file.corked.lock().contains(&object.address());
        Ok(())
    }
}
