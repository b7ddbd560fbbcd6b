//! The attributes at a step. Each step holds only those that changed, so the others come from replaying.
//!
//! To keep that short, Esker's writer now and then restates every attribute in a keyframe. For datasets without
//! keyframes, the reader keeps checkpoints of what it has replayed.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::BString;
use esker_error::Result;

use crate::Value;
use crate::scan::{PART, apply, in_parts};
use crate::steps::Steps;

pub type Attributes = BTreeMap<BString, Value>;

/// The fewest steps from one keyframe to the next.
const KEYFRAME_STEPS: u64 = 256;
/// The most bytes that keyframes add to a step, on average.
const KEYFRAME_SHARE: u64 = 64;
/// The fewest steps between checkpoints, for each attribute in one.
const CHECKPOINT_STEPS_EACH: u64 = 16;

/// Whether `step` is due to restate attributes that take `bytes`. Larger keyframes are rarer, by powers of two.
pub fn is_keyframe_due(step: u64, bytes: u64) -> bool {
    step > 0 && step.is_multiple_of(bytes.div_ceil(KEYFRAME_SHARE).next_power_of_two().max(KEYFRAME_STEPS))
}

/// The latest step up to `step` that can be a keyframe, for each size of keyframe, latest first.
pub fn keyframes_up_to(step: u64) -> impl Iterator<Item = u64> {
    let earlier = |&step: &u64| Some(step & step.wrapping_sub(1));
    std::iter::successors(Some(step - step % KEYFRAME_STEPS), earlier).take_while(|&step| step > 0)
}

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
