//! Runs the Python and TypeScript programs of the READMEs and the manual.
//!
//! A sample is a whole program if its first line is a comment with the name of its file.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::harness::*;

/// A server, in whose folder one program of a page has been saved.
async fn save(page: &str, language: &str, first_line: &str) -> Server {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let program = samples(&text, language)
        .into_iter()
        .find(|sample| sample.lines().next() == Some(first_line))
        .unwrap_or_else(|| panic!("{page} has no sample that begins with {first_line}"));
    let server = Server::with("").await;
    let (_comment_sign, name) = first_line.split_once(' ').unwrap();
    fs::write(server.path(name), program).unwrap();
    server
}

async fn output_of(server: &Server, mut command: Command) -> String {
    command
        .current_dir(server.path(""))
        .env("DOGGEDLY_SERVER", &server.url)
        .env("DOGGEDLY_BINARY", env!("CARGO_BIN_EXE_doggedly"));
    run(command).await.ok()
}

async fn python(page: &str, name: &str, options: &[&str]) -> String {
    let server = save(page, "python", &format!("# {name}")).await;
    let mut python = Command::new(installed(PYTHON));
    python.args(options).arg(name);
    output_of(&server, python).await
}

/// Compiles the program strictly, in a project that has the package, and runs it.
async fn typescript(page: &str, stem: &str) -> String {
    let server = save(page, "ts", &format!("// {stem}.ts")).await;
    fs::write(server.path("package.json"), r#"{"type": "module"}"#).unwrap();
    fs::create_dir(server.path("node_modules")).unwrap();
    symlink(installed("clients/typescript"), server.path("node_modules/doggedly")).unwrap();

    let mut compiler = Command::new(installed("node_modules/.bin/tsc"));
    compiler.args(["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]);
    compiler.arg("--typeRoots").arg(installed("node_modules/@types")).arg(format!("{stem}.ts"));
    output_of(&server, compiler).await;

    let mut node = Command::new("node");
    node.args(["--test-reporter", "tap", &format!("{stem}.js")]);
    output_of(&server, node).await
}

#[tokio::test]
async fn each_first_program_in_python_sends_a_job_and_prints_its_result() {
    for page in ["README.md", "clients/python/README.md", "docs/python.md"] {
        assert_eq!(python(page, "hello.py", &[]).await, "welcomed ada@example.com\n", "{page}");
    }
}

#[tokio::test]
async fn each_first_program_in_typescript_sends_a_job_and_prints_its_result() {
    for page in ["README.md", "clients/typescript/README.md", "docs/typescript.md"] {
        assert_eq!(typescript(page, "hello").await, "welcomed ada@example.com\n", "{page}");
    }
}

#[tokio::test]
async fn the_manuals_tests_in_python_pass() {
    let output = python("docs/testing.md", "test_signup.py", &["-m", "pytest"]).await;
    assert!(output.contains("3 passed"), "{output}");
}

#[tokio::test]
async fn the_manuals_tests_in_typescript_pass() {
    let output = typescript("docs/testing.md", "signup.test").await;
    assert!(output.contains("# pass 3"), "{output}");
}

#[tokio::test]
async fn the_programs_for_those_who_come_from_celery_and_bullmq_succeed_at_the_second_try() {
    assert_eq!(python("docs/from-celery.md", "charge.py", &[]).await, "charged order 7\n");
    assert_eq!(typescript("docs/from-bullmq.md", "charge").await, "charged order 7\n");
}
