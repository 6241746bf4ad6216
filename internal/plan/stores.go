package plan

// Store is one kind of credential store. A path that starts with ~ is looked for in each home.
type Store struct {
	Why   string
	Paths []string
}

// Stores is everything that is hidden without --hide.
var Stores = []Store{
	{"ssh keys", []string{"~/.ssh"}},
	{"gpg keys", []string{"~/.gnupg"}},
	{"cloud credentials", []string{
		"~/.aws", "~/.azure", "~/.config/gcloud", "~/.boto", "~/.s3cfg", "~/.oci", "~/.config/doctl", "~/.config/hcloud",
		"~/.config/rclone", "~/.fly/config.yml", "~/.terraform.d/credentials.tfrc.json", "~/.terraformrc",
		"~/.pulumi/credentials.json", "~/.vault-token",
	}},
	{"container and cluster credentials", []string{
		"~/.docker/config.json", "~/.dockercfg", "~/.config/containers/auth.json", "~/.kube", "~/.config/helm/registry",
		"/etc/kubernetes", "/etc/rancher/k3s/k3s.yaml", "/run/secrets",
	}},
	{"package registry tokens", []string{
		"~/.npmrc", "~/.yarnrc.yml", "~/.pypirc", "~/.config/pypoetry/auth.toml", "~/.cargo/credentials",
		"~/.cargo/credentials.toml", "~/.gem/credentials", "~/.m2/settings.xml", "~/.m2/settings-security.xml",
		"~/.gradle/gradle.properties", "~/.composer/auth.json", "~/.config/composer/auth.json",
		"~/.nuget/NuGet/NuGet.Config", "~/.cache/huggingface/token",
	}},
	{"git and forge tokens", []string{
		"~/.git-credentials", "~/.config/git/credentials", "~/.netrc", "~/.config/gh", "~/.config/hub",
		"~/.config/glab-cli", "~/.config/github-copilot",
	}},
	{"confined's tokens and jobs", []string{"~/.local/state/confined"}},
	{"database passwords", []string{"~/.pgpass", "~/.my.cnf", "~/.mylogin.cnf"}},
	{"keyrings and password stores", []string{
		"~/.local/share/keyrings", "~/.local/share/kwalletd", "~/.password-store", "~/.pki", "~/.config/op",
		"~/.config/sops/age", "~/.config/Bitwarden CLI", "~/.Xauthority", "~/Library/Keychains", "/Library/Keychains",
	}},
	{"browser and mail profiles", []string{
		"~/.mozilla", "~/.config/mozilla", "~/.thunderbird", "~/.config/google-chrome", "~/.config/chromium",
		"~/.config/BraveSoftware", "~/.config/microsoft-edge", "~/.config/vivaldi", "~/.config/opera",
		"~/snap/firefox", "~/snap/chromium", "~/.var/app",
		"~/Library/Application Support/Google/Chrome", "~/Library/Application Support/Firefox",
		"~/Library/Application Support/BraveSoftware", "~/Library/Application Support/Microsoft Edge",
		"~/Library/Safari", "~/Library/Cookies", "~/Library/Mail",
	}},
	{"history holds typed secrets", []string{
		"~/.bash_history", "~/.zsh_history", "~/.sh_history", "~/.history", "~/.local/share/fish/fish_history",
		"~/.python_history", "~/.node_repl_history", "~/.psql_history", "~/.mysql_history",
	}},
	{"password hashes", []string{
		"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/master.passwd",
		"/var/backups/shadow.bak", "/var/backups/gshadow.bak",
	}},
	{"the host's keys", []string{
		"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_dsa_key",
		"/etc/ssl/private", "/etc/pki/tls/private", "/etc/krb5.keytab", "/etc/wireguard", "/etc/NetworkManager/system-connections",
	}},
}
