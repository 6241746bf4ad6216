package toolchain

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func (s Site) node(kit *Kit) {
	volta := s.existing(cmp.Or(os.Getenv("VOLTA_HOME"), s.home(".volta")))
	bin := s.program("node", s.nvmDefault(), join(volta, "bin"))
	saved := s.addNpmConfig(kit, bin)
	content := s.existing(join(cmp.Or(saved["cache"], s.home(".npm")), "_cacache/content-v2"))
	kit.HomeFiles[".config/pnpm/rc"] = s.pnpmConfig()
	kit.Values = map[string]string{
		"install":  s.install(bin, "node"),
		"volta":    volta,
		"corepack": s.existing(cmp.Or(os.Getenv("COREPACK_HOME"), s.home(".cache/node/corepack"))),
		"npmcache": content,
	}
	kit.Bin = []string{bin}
	kit.Seed = func(cache *os.Root) { s.linkLockedPackages(cache, content) }
	kit.set("COREPACK_NPM_REGISTRY", publicURL(os.Getenv("COREPACK_NPM_REGISTRY")))
	s.addYarn(kit)
}

// nvmDefault returns the programs of the newest Node that matches nvm's
// default, or of the newest of all if the default is not a version.
func (s Site) nvmDefault() string {
	nvm := cmp.Or(os.Getenv("NVM_DIR"), s.home(".nvm"))
	versions := entries(join(nvm, "versions/node"))
	if len(versions) == 0 {
		return ""
	}
	slices.SortFunc(versions, func(a, b string) int { return slices.Compare(versionNumbers(b), versionNumbers(a)) })
	wanted := "v" + strings.TrimPrefix(strings.TrimSpace(s.readConfig(join(nvm, "alias/default"))), "v")
	i := slices.IndexFunc(versions, func(v string) bool { return strings.HasPrefix(v+".", wanted+".") })
	return join(nvm, "versions/node/"+versions[max(i, 0)]+"/bin")
}

func versionNumbers(version string) []int {
	var numbers []int
	for part := range strings.SplitSeq(strings.TrimPrefix(version, "v"), ".") {
		n, _ := strconv.Atoi(part) // What is not a number sorts as zero.
		numbers = append(numbers, n)
	}
	return numbers
}

const maxLockFile = 64 << 20

// linkLockedPackages links the archives that the project's lock file names.
// npm stores and finds an archive by its digest, and checks it on each read.
func (s Site) linkLockedPackages(cache *os.Root, content string) {
	for _, name := range []string{"package-lock.json", "npm-shrinkwrap.json"} {
		pieces := strings.SplitN(s.readProjectFile(name, maxLockFile), "sha512-", maxLinks)
		for _, piece := range pieces[1:] {
			digest, err := base64.StdEncoding.DecodeString(piece[:min(len(piece), base64.StdEncoding.EncodedLen(64))])
			if err != nil || len(digest) != 64 {
				continue
			}
			sum := hex.EncodeToString(digest)
			stored := "sha512/" + sum[:2] + "/" + sum[2:4] + "/" + sum[4:]
			if _, err := os.Lstat(join(content, stored)); err == nil {
				link(cache, filepath.Join("npm/_cacache/content-v2", stored), join(content, stored))
			}
		}
	}
}
