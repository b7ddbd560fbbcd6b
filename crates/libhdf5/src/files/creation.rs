//! Between creation lists and what an object's header keeps of them.

use esker_hdf5::{Creation, GroupInfo, Object, Tracking};

use super::Opened;
use crate::c::*;
use crate::plists::Properties;

const LIMITS: [u16; 2] = [8, 6];
const ESTIMATES: [u16; 2] = [4, 8];

/// What [`Object::set_creation`] takes for an object that is made with this list.
pub fn creation_of(list: &Properties, is_group: bool) -> Creation {
    let tracking = |flags: c_uint| Tracking { is_tracked: flags & 1 != 0, is_indexed: flags & 2 != 0 };
    let unless = |default, pair: [c_uint; 2]| Some(pair.map(|it| it as u16)).filter(|&pair| pair != default);
    let links = GroupInfo {
        limits: unless(LIMITS, [list.max_compact_links, list.min_dense_links]),
        estimates: unless(ESTIMATES, [list.expected_links, list.expected_name]),
    };
    Creation {
        tracks_times: list.tracks_times,
        attribute_order: tracking(list.attribute_order),
        attribute_limits: unless(LIMITS, [list.max_compact_attributes, list.min_dense_attributes]),
        link_order: tracking(if is_group { list.link_order } else { 0 }),
        links: if is_group { links } else { GroupInfo::default() },
    }
}

/// The list that an object was made with, as far as it concerns attributes, links and times.
pub fn properties_of(object: &Object) -> Result<Properties> {
    let Creation { tracks_times, attribute_order, attribute_limits, link_order, links } =
        object.creation()?;
    let flags = |order: Tracking| c_uint::from(order.is_tracked) | c_uint::from(order.is_indexed) << 1;
    let [max_compact_attributes, min_dense_attributes] = attribute_limits.unwrap_or(LIMITS).map(Into::into);
    let [max_compact_links, min_dense_links] = links.limits.unwrap_or(LIMITS).map(Into::into);
    let [expected_links, expected_name] = links.estimates.unwrap_or(ESTIMATES).map(Into::into);
    Ok(Properties {
        tracks_times,
        attribute_order: flags(attribute_order),
        max_compact_attributes,
        min_dense_attributes,
        link_order: flags(link_order),
        max_compact_links,
        min_dense_links,
        expected_links,
        expected_name,
        ..Properties::default()
    })
}

/// A group that has no name yet.
pub fn group(file: &Opened, creation: &Creation) -> Result<Object> {
    let group = file.engine.create_group_with(creation.attribute_order.is_tracked, creation.tracks_times)?;
    group.set_creation(creation)?;
    Ok((*group).clone())
}
