package trimtab

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// ChildName joins the two with a dash, as a name that any kind accepts. If it has to be altered, it ends in a hash.
func ChildName(base, suffix string) string {
	text := base + "-" + suffix
	name := strings.Map(func(c rune) rune {
		if c < unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c)) {
			return unicode.ToLower(c)
		}
		return '-'
	}, text)
	if name[0] < 'a' {
		name = "x" + name
	}
	if name == text && len(name) <= 63 && !strings.HasSuffix(name, "-") {
		return name
	}
	hash := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), 54)], "-"), hash[:4])
}

// Condition is a standard Kubernetes condition.
type Condition struct {
	Type string `json:"type"`
	// Status is "True", "False" or "Unknown".
	Status             string `json:"status"`
	Reason             string `json:"reason"`
	Message            string `json:"message"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	LastTransitionTime string `json:"lastTransitionTime"`
}

// Conditions are those of a status. Start from the object's current ones.
type Conditions []Condition

// Set adds or replaces a condition. Its transition time moves only if its status changes.
func (c *Conditions) Set(condition Condition) {
	condition.LastTransitionTime = time.Now().UTC().Format(time.RFC3339)
	at := slices.IndexFunc(*c, func(old Condition) bool { return old.Type == condition.Type })
	if at < 0 {
		*c = append(*c, condition)
		return
	}
	if old := (*c)[at]; old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	(*c)[at] = condition
}
