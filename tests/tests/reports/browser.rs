//! Headless Chromium, driven through the DevTools protocol on a pair of pipes.

use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{env, fs, thread};
use tempfile::TempDir;

/// It guards against hangs, so it is generous.
const PATIENCE: Duration = Duration::from_secs(120);

/// All but the first three keep the browser off the network.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--remote-debugging-pipe",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// Widths and heights in pixels.
pub const DESKTOP: [u32; 2] = [1280, 800];
pub const PHONE: [u32; 2] = [390, 844];

/// The program that `CHROMIUM` names, or else the one on `PATH`.
fn program() -> OsString {
    let on_path = || {
        let directories: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
        let names = ["chromium", "chromium-browser", "google-chrome"].into_iter();
        let mut paths = names.flat_map(|name| directories.iter().map(move |directory| directory.join(name)));
        paths.find(|path| path.is_file()).map(OsString::from)
    };
    env::var_os("CHROMIUM").or_else(on_path).expect("chromium is needed; tools/setup installs it")
}

/// A browser with one tab.
pub struct Browser {
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    session: Option<Value>,
    sent: u64,
    /// Since the latest page was opened.
    events: Vec<Value>,
    directory: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        // A browser that is packaged as a snap cannot see /tmp.
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >browser.log 2>&1"#])
            .arg(program())
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", directory.path().join("data").display()))
            // Chromium's sandbox does not start for root.
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg("about:blank")
            .current_dir(&directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (commands, output) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        let (sender, messages) = channel();
        thread::spawn(move || {
            let mut received = BufReader::new(output).split(0).map_while(Result::ok);
            received.try_for_each(|message| sender.send(serde_json::from_slice(&message).unwrap()))
        });
        let mut browser = Self { process, commands, messages, session: None, sent: 0, events: Vec::new(), directory };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(DESKTOP);
        browser
    }

    pub fn resize(&mut self, screen @ [width, height]: [u32; 2]) {
        let metrics = json!({
            "width": width, "height": height, "screenWidth": width, "screenHeight": height,
            "deviceScaleFactor": 1, "mobile": screen == PHONE,
        });
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// How many screens the page fills.
    pub fn screens(&mut self) -> f64 {
        self.evaluate("document.documentElement.scrollHeight / innerHeight").as_f64().unwrap()
    }

    /// Opens all details.
    pub fn unfold(&mut self) {
        self.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))");
        self.settle();
    }

    fn receive(&mut self) -> Value {
        self.messages.recv_timeout(PATIENCE).unwrap_or_else(|error| {
            panic!("chromium: {error}\n{}", fs::read_to_string(self.directory.path().join("browser.log")).unwrap())
        })
    }

    fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        let mut command = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).unwrap();
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let mut message = self.receive();
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// Saves `html` as a file, and opens that.
    pub fn open(&mut self, html: &str) {
        let path = self.directory.path().join(format!("page{}.html", self.sent));
        fs::write(&path, html).unwrap();
        self.events.clear();
        self.call("Page.navigate", json!({ "url": format!("file://{}", path.display()) }));
        while self.events_of("Page.loadEventFired").next().is_none() {
            let event = self.receive();
            self.events.push(event);
        }
    }

    fn events_of(&self, method: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["method"] == method).map(|event| &event["params"])
    }

    /// What the page has thrown or logged, and what it has asked for besides itself.
    pub fn complaints(&mut self) -> Vec<String> {
        // Events come in order, so all earlier ones have arrived with this answer.
        self.evaluate("0");
        let logged = ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"];
        let logged = logged.into_iter().flat_map(|method| self.events_of(method));
        let requested = self.events_of("Network.requestWillBeSent").map(|event| &event["request"]["url"]).skip(1);
        logged.chain(requested.filter(|&url| url != "data:,")).map(Value::to_string).collect()
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut outcome = self.call("Runtime.evaluate", params);
        assert!(outcome["exceptionDetails"].is_null(), "{script}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// The text of each element that `selector` finds.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("Array.from(document.querySelectorAll({selector:?}), (element) => element.textContent)");
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// Waits until the page has been drawn again, and so has had the events of scrolling and of a new theme.
    pub fn settle(&mut self) {
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// Scrolls to an element, and finds a point that is given as shares of its width and height.
    fn point(&mut self, selector: &str, [across, down]: [f64; 2]) -> Value {
        let element = format!("document.querySelector({selector:?})");
        self.evaluate(&format!("{element}.scrollIntoView({{ block: 'center' }})"));
        self.settle();
        self.evaluate(&format!(
            "((box) => [box.left + box.width * {across}, box.top + box.height * {down}])({element}.getBoundingClientRect())"
        ))
    }

    fn mouse(&mut self, selector: &str, at: [f64; 2], kinds: &[&str]) {
        let point = self.point(selector, at);
        for kind in kinds {
            let button = if *kind == "mouseMoved" { "none" } else { "left" };
            let event = json!({ "type": kind, "x": point[0], "y": point[1], "button": button, "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn click(&mut self, selector: &str) {
        self.mouse(selector, [0.5, 0.5], &["mouseMoved", "mousePressed", "mouseReleased"]);
    }

    /// The tooltip that shows with the pointer on an element.
    pub fn hover(&mut self, selector: &str, point: [f64; 2]) -> Option<String> {
        self.mouse(selector, point, &["mouseMoved"]);
        self.tip()
    }

    pub fn tip(&mut self) -> Option<String> {
        self.texts("#tip:not([hidden])").pop()
    }

    pub fn tap(&mut self, selector: &str, at: [f64; 2]) {
        let point = self.point(selector, at);
        self.evaluate("void (window.tapped = new Promise((done) => addEventListener('click', done, { once: true })))");
        let finger = json!({ "x": point[0], "y": point[1] });
        // Waiting for the answer to the first event could turn the tap into a long press on a busy machine.
        for (kind, fingers) in [("touchStart", json!([finger])), ("touchEnd", json!([]))] {
            self.send("Input.dispatchTouchEvent", json!({ "type": kind, "touchPoints": fingers }));
        }
        self.evaluate("tapped.then(() => {})");
    }

    pub fn press(&mut self, key: &str) {
        const CODES: [(&str, u8); 7] = [
            ("Tab", 9),
            ("Enter", 13),
            ("Escape", 27),
            ("ArrowLeft", 37),
            ("ArrowUp", 38),
            ("ArrowRight", 39),
            ("ArrowDown", 40),
        ];
        let code = CODES.iter().find(|known| known.0 == key).unwrap().1;
        for kind in ["keyDown", "keyUp"] {
            let text = if key == "Enter" { "\r" } else { "" };
            let event = json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked to close, the browser takes its child processes along.
        let _ = self.commands.write_all(b"{\"id\":0,\"method\":\"Browser.close\"}\0");
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
