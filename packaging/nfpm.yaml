# Read by ./dist, which stages the files.
name: contain
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: utils
maintainer: The contain authors
description: |-
  Run a program and own everything that it starts
  Ends a command's whole process tree on exit, timeout or cancellation,
  including processes that have detached themselves.
contents:
  - {src: contain, dst: /usr/bin/contain, file_info: {mode: 0755}}
  - {src: contain-mcp, dst: /usr/bin/contain-mcp, file_info: {mode: 0755}}
  - {src: contain.1.gz, dst: /usr/share/man/man1/contain.1.gz}
  - {src: contain.bash, dst: /usr/share/bash-completion/completions/contain}
  - {src: contain.fish, dst: /usr/share/fish/vendor_completions.d/contain.fish}
  - {src: contain.zsh, dst: /usr/share/zsh/vendor-completions/_contain, packager: deb}
  - {src: contain.zsh, dst: /usr/share/zsh/site-functions/_contain, packager: rpm}
  # Not in /etc, since AppArmor 3 cannot read them. postinstall loads the first where it is needed.
  - {src: contain-sandbox.apparmor, dst: /usr/share/contain/apparmor/contain-sandbox, packager: deb, file_info: {mode: 0644}}
  - {src: contain.apparmor, dst: /usr/share/contain/apparmor/contain, packager: deb, file_info: {mode: 0644}}
  - {src: doc, dst: /usr/share/doc/contain, type: tree}
overrides:
  deb:
    scripts: {postinstall: postinstall, preremove: preremove}
