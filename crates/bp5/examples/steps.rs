//! `steps create|append PATH VALUES` is a writer for the tests to follow and to kill.
//!
//! Each line of input is a number of steps to write, and is answered with how many the dataset then has.

use esker_bp5::{Options, Put, Type, Value, Writer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [mode, path, values] = &arguments[..] else { return Err("usage: steps MODE PATH VALUES".into()) };
    let open = if mode == "append" { Writer::append } else { Writer::create };
    let (mut writer, shape) = (open(path, Options::default())?, [values.parse::<u64>()?]);
    let mut data: Vec<u8> = (0..shape[0]).flat_map(|value| (value as f64).to_ne_bytes()).collect();
    let block = Put { element: Type::F64, shape: Some(&shape), start: &[0], count: &shape, operator: None };
    writer.set_attribute("units", &Value::string("m"))?;
    for line in std::io::stdin().lines() {
        for _ in 0..line?.parse::<u64>()? {
            let step = writer.step_count();
            writer.set_attribute("step", &Value::scalar(Type::U64, &step.to_ne_bytes()))?;
            if let Some(first) = data.first_chunk_mut() {
                *first = (step as f64).to_ne_bytes();
                writer.put("x", &block, &data)?;
            }
            writer.end_step()?;
        }
        println!("{}", writer.step_count());
    }
    Ok(writer.close()?)
}
