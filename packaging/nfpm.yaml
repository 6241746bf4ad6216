# packaging/build sets the variables, and runs nfpm in a folder that holds files/ and deb/.
name: confine
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: devel
maintainer: Confine maintainers <maintainers@users.noreply.confine.example>
homepage: https://github.com/confine/confine
license: Apache-2.0
description: |-
  Run untrusted code confined, or not at all
  confine runs a program so that it can change nothing outside one folder, reach
  no network and leave no process behind, and reports what was refused.
  confined offers the same over HTTP, over MCP and through a queue.
umask: 0o022
rpm:
  buildhost: localhost

contents:
  - {src: files/confine, dst: /usr/bin/confine}
  - {src: files/confined, dst: /usr/bin/confined}
  - {src: files/man/*.1.gz, dst: /usr/share/man/man1/}
  - {src: files/completions/bash/*, dst: /usr/share/bash-completion/completions/}
  - {src: files/completions/fish/*, dst: /usr/share/fish/vendor_completions.d/}

  - {packager: deb, src: files/completions/zsh/*, dst: /usr/share/zsh/vendor-completions/}
  - {packager: deb, src: files/LICENSE, dst: /usr/share/doc/confine/copyright}
  - {packager: deb, src: files/THIRD-PARTY-LICENSES, dst: /usr/share/doc/confine/THIRD-PARTY-LICENSES}
  # Not in /etc/apparmor.d, where AppArmor 3 would fail on it at each boot.
  - {packager: deb, src: deb/usr.bin.confine, dst: /usr/share/confine/apparmor/usr.bin.confine, file_info: {mode: 0o644}}

  - {packager: rpm, src: files/completions/zsh/*, dst: /usr/share/zsh/site-functions/}
  - {packager: rpm, type: dir, dst: /usr/share/licenses/confine}
  - {packager: rpm, type: license, src: files/LICENSE, dst: /usr/share/licenses/confine/LICENSE}
  - {packager: rpm, type: license, src: files/THIRD-PARTY-LICENSES, dst: /usr/share/licenses/confine/THIRD-PARTY-LICENSES}

overrides:
  deb:
    scripts:
      postinstall: deb/postinst
      postremove: deb/postrm
