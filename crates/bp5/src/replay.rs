//! The attributes at a step. Each step holds only those that changed, so the others come from replaying.
//!
//! To keep that short, Esker's writer now and then restates every attribute in a keyframe. For datasets without
//! keyframes, the reader keeps checkpoints of what it has replayed.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_error::Result;

use crate::format::attributes::{KEYFRAME_STEPS, keyframes_up_to};
use crate::scan::{Attributes, PART, apply, in_parts};
use crate::steps::Steps;

/// The fewest steps between checkpoints, for each attribute in one.
const CHECKPOINT_STEPS_EACH: u64 = 16;

/// Attributes that were worked out before, each with the number of steps that went into them.
#[derive(Default)]
pub struct Replay {
    latest: (u64, Arc<Attributes>),
    checkpoints: BTreeMap<u64, Arc<Attributes>>,
}

impl Replay {
    /// The attributes after the first `count` steps.
    pub fn after(&mut self, steps: &Steps, count: u64) -> Result<Arc<Attributes>> {
        let (mut done, mut attributes) = std::mem::take(&mut self.latest);
        let checkpoint = self.checkpoints.range(..=count).next_back();
        if done > count || checkpoint.is_some_and(|checkpoint| *checkpoint.0 > done) {
            (done, attributes) = checkpoint.map(|(&done, kept)| (done, kept.clone())).unwrap_or_default();
        }
        if count - done > KEYFRAME_STEPS {
            for step in keyframes_up_to(count - 1) {
                if step > done && steps.is_keyframe(step)? {
                    (done, attributes) = (step, Arc::default());
                }
            }
        }
        if count - done <= PART {
            if done < count {
                apply(steps, done..count, Arc::make_mut(&mut attributes))?;
            }
        } else {
            let set_in = |part| {
                let mut set = Attributes::new();
                apply(steps, part, &mut set).map(|()| set)
            };
            in_parts(done..count, set_in, |part, set| {
                Arc::make_mut(&mut attributes).extend(set?);
                if part.end - done >= PART.max(CHECKPOINT_STEPS_EACH * attributes.len() as u64) {
                    done = part.end;
                    self.checkpoints.insert(done, attributes.clone());
                }
                Ok(())
            })?;
        }
        self.latest = (count, attributes.clone());
        Ok(attributes)
    }
}
