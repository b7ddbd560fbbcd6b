//! The table `adios2.engine`, and ADIOS2's parameters in it.

use std::time::Duration;

use esker_bp5::Statistics;
use esker_error::{Result, fail};

use super::{Options, Part, Scope};

/// Parameters for ADIOS2's buffers, threads, aggregation and messages, and those that only other engines have. With
/// one process, none changes what a dataset holds.
const TUNING: &str = "aggregationtype aggregatorratio asyncopen asynctasks asyncwrite beginsteppollingfrequencysecs \
    bufferchunksize buffergrowthfactor buffervtype burstbufferdrain burstbufferverbose collectivemetadata directio \
    directioalignbuffer directioalignoffset enablewriterrerouting flushstepscount growthfactor initialbuffersize \
    maxbuffersize maxopenfilesatonce maxshmsize metadatathreads mindeferredsize nodelocal numaggregators numsubfiles \
    onelevelgatherrankslimit profileunits queuefullpolicy queuelimit rendezvousreadercount reroutingthresholdfactor \
    statsblocksize streamreader stripesize substreams threads useonetimeattributes useselectivemetadataaggregation \
    verbose";

pub fn statistics(level: i32) -> Statistics {
    if level == 0 { Statistics::Off } else { Statistics::On }
}

impl Options {
    pub(super) fn read_engine(&mut self, engine: &Part<'_>) -> Result<()> {
        for (key, part) in engine.members()? {
            match &*key {
                "type" => self.engine = Some(part.text().to_lowercase()),
                "parameters" => {
                    part.members()?.iter().try_for_each(|(key, part)| self.read_parameter(key, part))?
                }
                "preferred_flush_target" => {
                    let target = part.text().to_lowercase();
                    let is_tuning = ["buffer", "disk"].contains(&target.trim_end_matches("_override"));
                    self.note_if(!is_tuning, Scope::Bp5Writer, &part)
                }
                _ => part.skip(&key, &mut self.unused),
            }
        }
        Ok(())
    }

    fn read_parameter(&mut self, key: &str, part: &Part<'_>) -> Result<()> {
        let integer = || part.integer().ok_or_else(|| part.wrong("a whole number of 32 bits"));
        match key {
            "statslevel" => self.statistics = statistics(integer()?),
            "appendaftersteps" => {
                self.append_after = Some(integer()?);
                self.note_if(true, Scope::Restart, part);
            }
            "opentimeoutsecs" => {
                // A negative number is ADIOS2's way to ask for the default.
                let seconds: f64 = part.parse("a number of seconds")?;
                let timeout = (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds)).transpose();
                self.open_timeout = timeout.map_err(|_| part.wrong("a number of seconds"))?;
            }
            "flattensteps" | "profile" | "burstbufferpath" => {
                self.note_if(part.is_on(), Scope::Bp5Writer, part)
            }
            "ignoreflattensteps" | "readershortcircuitreads" => {
                self.note_if(part.is_on(), Scope::Bp5Reader, part)
            }
            "selectsteps" => self.note_if(!part.text().is_empty(), Scope::Bp5Reader, part),
            _ => self.note_if(!TUNING.split(' ').any(|name| name == key), Scope::Bp5, part),
        }
        Ok(())
    }

    /// Refuses what a BP5 series cannot do.
    pub(crate) fn check_bp5(&self, is_writing: bool) -> Result<()> {
        match self.engine.as_deref() {
            None | Some("bp5" | "file" | "filestream") => {}
            Some("bp3" | "bp4") if !is_writing => {}
            Some(engine @ ("sst" | "ssc" | "dataman" | "insitumpi" | "inline" | "staging")) => {
                fail!(Unsupported, "the streaming engine {engine} is not supported")
            }
            Some(engine) => fail!(Unsupported, "the engine {engine} is not supported: only bp5 is"),
        }
        let mut operators =
            self.datasets.iter().filter(|_| is_writing).filter_map(|entry| entry.2.operator.clone());
        operators.try_for_each(|operator| operator.map(drop))
    }
}
