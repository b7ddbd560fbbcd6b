//! A URL in place of a path, against a server on the loopback address.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use esker::{CopyOptions, ErrorKind, hdf5, netcdf};

const OCEAN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/ocean.nc");

/// Serves `bytes` as `/file`, until the process ends. Returns the server's URL.
fn serve(bytes: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let (first, last) = range.unwrap();
            let (first, last) = (first.parse().unwrap(), (bytes.len() - 1).min(last.parse().unwrap()));
            let status = if head[0].starts_with("GET /file") { 206 } else { 404 };
            let (len, size) = (last + 1 - first, bytes.len());
            let sizes = format!("Content-Length: {len}\r\nContent-Range: bytes {first}-{last}/{size}");
            let head = format!("HTTP/1.1 {status} \r\nConnection: close\r\n{sizes}\r\n\r\n");
            stream.write_all(&[head.as_bytes(), &bytes[first..=last]].concat()).unwrap();
        }
    });
    url
}

#[test]
fn a_url_reads_and_copies_as_its_file_does() -> esker::Result<()> {
    // SAFETY: this is the only test in its process, and has started no thread.
    unsafe { std::env::set_var("NO_PROXY", "127.0.0.1") };
    let folder = tempfile::tempdir()?;
    let (local, copied) = (folder.path().join("a.nc"), folder.path().join("b.nc"));
    esker::copy(OCEAN, &local, &CopyOptions::default().deflate(1))?;
    let server = serve(std::fs::read(&local)?);
    let url = format!("{server}/file");
    esker::copy(&url, &copied, &CopyOptions::default())?;

    let expected: Vec<f32> = netcdf::File::open(OCEAN)?.root().variable("temp")?.read(..)?;
    assert_eq!(netcdf::File::open(&url)?.root().variable("temp")?.read::<f32>(..)?, expected);
    assert_eq!(hdf5::File::open(&url)?.root().dataset("temp")?.read::<f32>(..)?, expected);
    assert_eq!(netcdf::File::open(&copied)?.root().variable("temp")?.read::<f32>(..)?, expected);

    let Err(missing) = hdf5::File::open(format!("{server}/other?key=SECRET")) else { panic!("it opened") };
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    assert!(!format!("{missing} {missing:?}").contains("SECRET"));
    Ok(())
}
