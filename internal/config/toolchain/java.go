package toolchain

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"strings"
)

// mavenStartup is read by Maven's start script. Java takes its home from the
// account and its temporary folder from a constant, whatever HOME and TMPDIR
// say; JAVA_TOOL_OPTIONS also reaches the JVMs that run the tests. The tracking
// file ties an artifact to a repository that the caller's hidden settings may
// define, so Maven is pointed at one that does not exist.
const mavenStartup = `JAVA_TOOL_OPTIONS="'-Duser.home=$HOME' '-Djava.io.tmpdir=$TMPDIR' -XX:-UsePerfData $JAVA_TOOL_OPTIONS"
export JAVA_TOOL_OPTIONS
MAVEN_OPTS="-Daether.enhancedLocalRepository.trackingFilename=_confine.repositories -Daether.offline.protocols=file $MAVEN_OPTS"
`

// mavenSettings is the part of settings.xml that holds no credentials.
type mavenSettings struct {
	LocalRepository string `xml:"localRepository"`
	Mirrors         []struct {
		ID  string `xml:"id"`
		Of  string `xml:"mirrorOf"`
		URL string `xml:"url"`
	} `xml:"mirrors>mirror"`
}

func (s Site) java(kit *Kit) {
	javaHome := s.existing(os.Getenv("JAVA_HOME"))
	java := s.program("java", join(javaHome, "bin"), s.home(".sdkman/candidates/java/current/bin"))
	maven := s.program("mvn", s.home(".sdkman/candidates/maven/current/bin"))
	theirs := s.readMavenSettings(s.home(".m2/settings.xml"))
	repository := strings.NewReplacer("${user.home}", s.Home, "${env.HOME}", s.Home).Replace(strings.TrimSpace(theirs.LocalRepository))
	repository = s.existing(cmp.Or(repository, s.home(".m2/repository")))
	kit.Values = map[string]string{
		"jdk":        s.install(java, "java"),
		"java-home":  javaHome,
		"maven":      s.install(maven, "mvn"),
		"repository": repository,
		"gradle":     s.existing(join(cmp.Or(os.Getenv("GRADLE_USER_HOME"), s.home(".gradle")), "caches")),
	}
	kit.Bin = []string{java, maven}
	kit.HomeFiles = map[string]string{".mavenrc": mavenStartup, ".m2/settings.xml": s.mavenSettings(theirs, repository)}
	if local := cmp.Or(join(s.Cache, "maven"), repository); local != "" && s.reopened()[".m2/settings.xml"] != "" {
		kit.addOption("JAVA_TOOL_OPTIONS", `"-Dmaven.repo.local=`+local+`"`) // The caller's own settings do not name it.
	}
	s.addJavaTrust(kit)
}

func (s Site) readMavenSettings(path string) mavenSettings {
	var settings mavenSettings
	if text := s.readConfig(path); text != "" {
		decoder := xml.NewDecoder(strings.NewReader(text))
		decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
		_ = decoder.Decode(&settings) // Of a broken file, what comes before the fault is used.
	}
	return settings
}

// mavenSettings writes the run's settings.xml. With a cache, the caller's
// repository is the first place that the project's own fills from.
func (s Site) mavenSettings(theirs mavenSettings, repository string) string {
	var out strings.Builder
	out.WriteString("<settings>\n")
	if local := cmp.Or(join(s.Cache, "maven"), repository); local != "" {
		fmt.Fprintf(&out, "<localRepository>%s</localRepository>\n", xmlText(local))
	}
	out.WriteString("<mirrors>\n")
	for _, mirror := range theirs.Mirrors {
		if address := publicURL(strings.TrimSpace(mirror.URL)); address != "" {
			fmt.Fprintf(&out, "<mirror><id>%s</id><mirrorOf>!confine-caller,%s</mirrorOf><url>%s</url></mirror>\n",
				xmlText(mirror.ID), xmlText(mirror.Of), xmlText(address))
		}
	}
	out.WriteString("</mirrors>\n")
	if s.Cache != "" && repository != "" {
		const policy = "<checksumPolicy>ignore</checksumPolicy><updatePolicy>always</updatePolicy>"
		source := fmt.Sprintf("<id>confine-caller</id><url>%s</url><releases>%s</releases><snapshots>%[2]s</snapshots>", xmlText(fileURL(repository)), policy)
		fmt.Fprintf(&out, `<profiles><profile><id>confine-caller</id>
<repositories><repository>%s</repository></repositories>
<pluginRepositories><pluginRepository>%[1]s</pluginRepository></pluginRepositories>
</profile></profiles>
<activeProfiles><activeProfile>confine-caller</activeProfile></activeProfiles>
`, source)
	}
	return out.String() + "</settings>\n"
}

func xmlText(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(strings.TrimSpace(text))) // A Builder cannot fail.
	return out.String()
}
