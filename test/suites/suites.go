//go:build linux

package main

type suite struct {
	name, language string
	// packages are the Debian packages that it needs.
	packages string
	origin   origin
	// build is a script that runs once, unconfined. test is the one that runs three ways.
	build, test string
	// pass matches each test that passes. Its first group is the test's name.
	pass string
}

const (
	goPass  = `^\s*--- PASS: (\S+)`
	tapPass = `^ok \d+ (?:- )?([^#\n]*)$`
)

// Of a long suite, the parts are chosen that use files, processes, sockets and terminals, and no other host.
var suites = []suite{
	{
		name: "fsnotify", language: "Go",
		origin: goModule("github.com/fsnotify/fsnotify", "1.9.0"),
		build:  "go test -c -o suite",
		// The test that is left out fails on a busy machine.
		test: "./suite -test.v -test.short -test.parallel 16 -test.skip TestWatchMultipleWrite",
		pass: goPass,
	},
	{
		name: "pty", language: "Go",
		origin: goModule("github.com/creack/pty", "1.1.24"),
		build:  "go test -c -o suite",
		test:   "./suite -test.v",
		pass:   goPass,
	},
	{
		name: "CPython", language: "Python, C",
		packages: "python3 libpython3.11-testsuite",
		origin:   debianFolder("libpython3.11-testsuite", "/usr/lib/python3.11/test"),
		test: `python3 -m test -v test_os test_posix test_shutil test_tempfile test_pathlib test_glob test_fcntl test_mmap \
			test_pty test_openpty test_epoll test_socketserver test_resource`,
		pass: `^(test\S+ \(\S+\))(?:\n.*)?? \.\.\. ok$`,
	},
	{
		name: "Path-Tiny", language: "Perl",
		packages: "perl",
		origin:   debianSource("libpath-tiny-perl"),
		test:     "prove -lv t",
		pass:     `^ok (\d+)(?: - [^#\n]*)?$`,
	},
	{
		name: "Tcl", language: "Tcl, C",
		packages: "tcl8.6",
		origin:   debianSource("tcl8.6"),
		test:     "tclsh8.6 tests/all.tcl -verbose bpe -file 'exec.test fileName.test fileSystem.test pid.test socket.test'",
		pass:     `^\+\+\+\+ (\S+) PASSED`,
	},
	{
		name: "tempfile", language: "Rust",
		packages: "cargo librust-tempfile-dev librust-doc-comment-dev",
		origin:   debianFolder("librust-tempfile-dev", "/usr/share/cargo/registry/tempfile-3*"),
		build: `mkdir .cargo
			printf '[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "/usr/share/cargo/registry"\n' >.cargo/config.toml`,
		test: "cargo test --offline --tests",
		pass: `^test (.*) \.\.\. ok$`,
	},
	{
		name: "rubyzip", language: "Ruby",
		packages: "ruby ruby-simplecov zip unzip",
		origin:   debianSource("ruby-zip"),
		test:     `ruby -Ilib -Itest -e 'Dir["test/**/*_test.rb"].each { |f| require "./#{f}" }' -- -v --seed 1`,
		pass:     `^(\S+#\S+) = .* = \.$`,
	},
	{
		name: "Express", language: "JavaScript",
		packages: "mocha node-express node-supertest node-after node-cookie-parser node-morgan",
		origin:   debianSource("node-express"),
		// Those that are left out expect the wording of an older Node.js.
		test: `NODE_PATH=/usr/share/nodejs mocha --timeout 10000 --require test/support/env --reporter tap --exit \
			--invert --fgrep 'express.json() with strict option' test`,
		pass: tapPass,
	},
	{
		name: "Commons-IO", language: "Java",
		packages: "default-jdk-headless junit5 libcommons-lang3-java",
		origin:   debianSource("commons-io"),
		build: `mkdir classes lib
			for jar in junit-jupiter-api junit-jupiter-engine junit-jupiter-params junit-platform-commons junit-platform-console \
				junit-platform-engine junit-platform-launcher junit-platform-reporting opentest4j apiguardian-api picocli \
				univocity-parsers open-test-reporting-events open-test-reporting-schema commons-lang3; do ln -s /usr/share/java/$jar.jar lib; done
			cp -r src/test/resources/* classes
			tests=src/test/java/org/apache/commons/io
			javac -nowarn -encoding ISO-8859-1 -d classes -cp 'lib/*' -sourcepath src/main/java:src/test/java \
				$tests/FileUtils*.java $tests/file/PathUtils[CDIV]*.java $tests/monitor/*.java`,
		test: `java -cp 'classes:lib/*' org.junit.platform.console.ConsoleLauncher --scan-classpath classes -n '.*Test(Case)?' \
			--disable-ansi-colors --details-theme ascii`,
		pass: `-- (test.*) \[OK\]$`,
	},
	{
		name: "libevent", language: "C",
		packages: "gcc cmake make python3",
		origin:   debianSource("libevent"),
		build: `cmake -B out -DEVENT__DISABLE_OPENSSL=ON -DEVENT__LIBRARY_TYPE=STATIC -DCMAKE_BUILD_TYPE=None
			make -C out -j2 regress`,
		test: "out/bin/regress main/.. signal/.. et/.. evbuffer/.. bufferevent/.. listener/..",
		pass: `^(\S+): (?:\[forking\] )?OK$`,
	},
	{
		name: "Git", language: "Shell, C",
		packages: "gcc make zlib1g-dev",
		origin:   debianSource("git"),
		build: `make -j2 CFLAGS=-O0 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_OPENSSL=1 NO_TCLTK=1 NO_PERL=1
			sed -i "s|$PWD|/home/user/project|" bin-wrappers/*`,
		test: `cd t; status=0
			for script in t0001-*.sh t0004-*.sh t0005-*.sh t0061-*.sh t1301-*.sh t5570-*.sh t5605-*.sh; do sh $script || status=1; done
			exit $status`,
		pass: tapPass,
	},
}
