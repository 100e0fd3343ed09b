//! TLS certificates for the test servers.

use std::path::Path;

use super::process::find_program;

/// Writes a self-signed CA certificate (`ca.pem`) to `directory`, with a server certificate for
/// 127.0.0.1 that it has signed (`cert.pem`) and the server's private key (`key.pem`).
pub fn generate_certificates(directory: &Path) {
    let common_options = "req -x509 -newkey rsa:2048 -nodes -days 2";
    let leaf_options = "-CA ca.pem -CAkey ca-key.pem -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for arguments in [
        format!("{common_options} -subj /CN=authority -keyout ca-key.pem -out ca.pem"),
        format!("{common_options} -subj /CN=server -keyout key.pem -out cert.pem {leaf_options}"),
    ] {
        let output = find_program("openssl")
            .args(arguments.split(' '))
            .current_dir(directory)
            .output()
            .unwrap();
        assert!(output.status.success(), "`openssl {arguments}` failed: {output:?}");
    }
}
